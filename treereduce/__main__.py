"""`python -m treereduce`, for a PC on which the `treereduce` command is not on the path."""

from treereduce.cli import main

if __name__ == "__main__":
    main()
