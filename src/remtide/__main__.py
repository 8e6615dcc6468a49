from remtide.cli import main

main()
