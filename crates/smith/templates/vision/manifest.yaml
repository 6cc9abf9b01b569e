description: Read the text in images, with Tesseract
capabilities: [vision.ocr]
