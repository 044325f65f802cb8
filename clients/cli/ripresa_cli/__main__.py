from ripresa_cli.main import main

main()
