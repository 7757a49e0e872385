from poolweb.cli.main import main

main(prog_name="poolweb")
