"""`python -m crackgeo.training` makes the shipped weights."""

from crackgeo.ml.training.commands import app

if __name__ == "__main__":
    app()
