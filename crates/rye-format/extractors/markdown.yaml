description: Extractor for Markdown files, which carry their signature in a comment or in front matter.
tool_type: extractor
extensions: [md, markdown]
syntax: markdown
comment: <!--
comment_end: -->
