"""Where `sequantctl` starts."""

from sequantctl.app import main

__all__ = ["main"]

if __name__ == "__main__":
    main()
