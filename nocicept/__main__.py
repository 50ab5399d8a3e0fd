from nocicept.cli import main

main()
