"""Class evidence per track."""
