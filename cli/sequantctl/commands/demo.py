"""`sequantctl demo`: watch a run against a scripted model."""

import typer


def demo() -> None:
    """Watch a whole run against a scripted model. It needs no account, and works in a scratch directory."""
    from sequantctl.demo.run import run_demo

    if not run_demo():
        raise typer.Exit(1)
