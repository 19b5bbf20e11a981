"""Feeds, which fetch a page or the pages of a sitemap on a schedule."""
