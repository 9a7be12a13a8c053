# `mkdocs build --strict` writes the manual to build/site. docs/mkdocs_hooks.py adds the README as
# the home page, the API reference and the navigation, which follows the README's table of pages.
site_name: structperf
site_description: Train models for the measure that you are judged by
site_dir: build/site
use_directory_urls: false # so that the pages open from a folder, without a server
theme:
  name: readthedocs
  navigation_depth: 3
hooks: [docs/mkdocs_hooks.py]
watch: [README.md, structperf]
exclude_docs: |
  /example_plugin/
  /mkdocs_hooks.py
  __pycache__/
validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
markdown_extensions:
  - toc: { permalink: true }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            # Types stand in the signatures, and a docstring may describe several names at once.
            docstring_options: { warn_missing_types: false }
            docstring_section_style: list
            extensions: ["docs/mkdocs_hooks.py:Docstrings"]
            filters: ["!^_", "^__call__$"]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
