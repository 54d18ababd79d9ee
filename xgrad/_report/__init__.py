"""Views of a run: for the terminal, a notebook, a browser, JUnit and Markdown."""
