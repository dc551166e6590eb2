from scorecheck.cli.main import main

main(prog_name="scorecheck")
