"""What a component did, as JSON and as a page."""
