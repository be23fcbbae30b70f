from standwise.cli.main import main

main()
