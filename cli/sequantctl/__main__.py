"""Where `sequantctl` starts."""

import gc


def main() -> None:
    """Importing is most of a short command's time, and leaves no garbage worth looking for, now or at exit."""
    gc.disable()
    from sequantctl import app

    gc.freeze()
    gc.enable()
    app.main()


if __name__ == "__main__":
    main()
