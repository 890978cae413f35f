from onnxmill_cli.main import main

main()
