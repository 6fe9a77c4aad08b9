py.install_sources('__init__.py', '__main__.py', 'catalog.py', 'py.typed', subdir: 'sapwood')

# Memory views are compiled once, not into every module, which halves the build.
cython = find_program(meson.get_compiler('cython').cmd_array()[0])
py.extension_module(
  '_shared',
  custom_target(output: '_shared.c', command: [cython, '-3', '--generate-shared', '@OUTPUT@']),
  install: true,
  subdir: 'sapwood',
)

# Each package's meson.build sets `sources` and `extensions`. A Cython module is named without its
# ending, and its stub is installed with it.
packages = [
  'cli',
  'evaluation',
  'feeds',
  'streams',
  'incremental',
  'kernels',
  'table',
  'tree',
  'model',
  'dynamic',
  'forest',
]
foreach package : packages
  subdir(package)
  foreach name : extensions
    py.extension_module(
      name,
      package / name + '.pyx',
      cython_args: ['--shared', 'sapwood._shared'],
      dependencies: libm,
      install: true,
      subdir: 'sapwood' / package,
    )
    sources += name + '.pyi'
  endforeach
  foreach source : sources
    py.install_sources(package / source, preserve_path: true, subdir: 'sapwood')
  endforeach
endforeach
