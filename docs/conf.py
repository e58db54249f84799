"""Sphinx's settings, for `make docs`."""

import spark_resample

project = "spark_resample"
release = spark_resample.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinxcontrib.mermaid"]
html_theme = "furo"
default_role = "code"
myst_heading_anchors = 3
myst_fence_as_directive = ["mermaid"]
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
napoleon_use_ivar = True
