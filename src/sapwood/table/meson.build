extensions = ['cells', 'matrix', 'schema', 'texts', 'vocabulary']
