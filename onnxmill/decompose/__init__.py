"""The table of decompositions, and what its entries and the opset adapters are written with."""
