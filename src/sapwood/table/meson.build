extensions = ['cells', 'matrix', 'schema', 'vocabulary']
