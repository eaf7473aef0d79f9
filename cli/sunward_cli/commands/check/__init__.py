"""`sunward check`. With `--live` it also finds what deploying would break. It only reads."""
