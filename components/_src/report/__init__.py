"""Reports what a component did, as JSON and as an HTML page."""
