"""What the words in a label column mean."""

import polars as pl

BENIGN = "benign"


def normalise_label(text: pl.Expr) -> pl.Expr:
    """`benign`, null for an unlabelled row, or the attack family as it was written."""
    word = text.str.strip_chars().str.to_lowercase()
    return (
        pl.when(word.is_in([BENIGN, "normal", "normal.", "0", "0.0"]))
        .then(pl.lit(BENIGN))
        .when(~word.is_in(["background", "unknown", "", "-"]))
        .then(text.str.strip_chars())
    )
