"""From sound to a class and a bearing."""
