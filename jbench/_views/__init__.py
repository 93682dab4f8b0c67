"""Text, HTML, LaTeX and pictures of results. Views compute no statistics."""
