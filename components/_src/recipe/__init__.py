"""What is known of the features that the components write."""
