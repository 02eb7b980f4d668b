"""PDF documents: `document` draws their pages, and `checks` finds the damage that a viewer would pass over."""
