"""The command line; installed, it is called `hytra`."""

from indoor_app.cli import main

if __name__ == "__main__":
    main()
