extensions = ['cells', 'schema', 'vocabulary']
