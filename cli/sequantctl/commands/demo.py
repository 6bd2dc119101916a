import typer


def demo() -> None:
    """Watch a whole run in a scratch directory, against a scripted model. Needs no account."""
    from sequantctl.demo.show import run_demo

    if not run_demo():
        raise typer.Exit(1)
