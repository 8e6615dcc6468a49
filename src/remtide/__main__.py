from remtide.cli import command

command()
