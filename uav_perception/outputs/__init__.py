"""Result files and the annotated video."""
