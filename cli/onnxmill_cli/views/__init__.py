"""How each kind of result is laid out for a person at a terminal."""
