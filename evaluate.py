"""Score and compare segmenters: `python evaluate.py models=[A,B] predictions=[FILE]`."""

from cws.cli.evaluate import main

if __name__ == "__main__":
    main()
