"""Videos, frame folders, bags and the messages in them."""
