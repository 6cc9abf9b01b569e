description: Read the text in an image, such as a screenshot, a photo or a scan (OCR). It needs the program tesseract.
effects: read
executor_id: primitives/subprocess
input_schema:
  type: object
  additionalProperties: false
  required: [path]
  properties:
    # A value stays one argument, but the program would still take a leading dash for an option.
    path: {type: string, pattern: "^[^-]", description: "A PNG, JPEG or TIFF file in the project"}
    language: {type: string, pattern: "^[a-z_]+(\\+[a-z_]+)*$", default: eng, description: Such as eng or deu+eng}
config:
  command: tesseract
  args: ["{path}", stdout, -l, "{language}", -c, page_separator=]
  timeout: 120
