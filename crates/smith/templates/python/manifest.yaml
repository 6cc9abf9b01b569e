linters: [python3 -m compileall -q .]
