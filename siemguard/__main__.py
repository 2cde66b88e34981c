from siemguard.cli import main

main()
