# These modules are mostly calls into Python, for which -O3 takes far longer than -O2 and gains
# little. At -O1, predicting one row would be slower. Loops over rows do not belong in them.
glue = ['schema', 'keyed', 'learner', 'recording']
glue_options = get_option('optimization') == '3' ? ['optimization=2'] : []

# Memory views are compiled once, not into every module, which halves the build.
py.extension_module(
  '_shared',
  custom_target(
    output: '_shared.c',
    command: [py, '-m', 'cython', '-3', '--generate-shared', '@OUTPUT@'],
  ),
  override_options: glue_options,
  install: true,
  subdir: 'sapwood',
)

# Each of these packages lists its Cython modules, without their ending, in its own meson.build.
# No two of them may have the same name.
# The largest come first, so that no core is left alone with one at the end.
compiled = ['boosting', 'splitting', 'dynamic', 'unlearning', 'incremental']
compiled += ['store', 'table', 'tree', 'model', 'feeds/scores', 'kernels']
modules = []
sources = []
targets = []
foreach package : compiled
  subdir(package)
  foreach name : extensions
    modules += {'package': package, 'name': name}
    sources += package / name + '.pyx'
    targets += name + '.c'
  endforeach
endforeach

translated = custom_target(
  'the C of the Cython modules',
  input: sources,
  output: targets,
  depfile: 'translated.d',
  command: [
    translate, '--sources', '@INPUT@', '--targets', '@OUTPUT@', '--depfile', '@DEPFILE@',
    '--', cython_options,
  ],
)
foreach index : range(modules.length())
  module = modules[index]
  py.extension_module(
    module['name'],
    translated[index],
    override_options: module['name'] in glue ? glue_options : [],
    dependencies: libm,
    install: true,
    subdir: 'sapwood' / module['package'],
  )
endforeach

# Everything else is installed as it is, but for the caches that Python leaves in a checkout.
find_caches = 'import glob; print(*glob.glob("**/__pycache__", recursive=True))'
install_subdir(
  meson.current_source_dir(),
  install_dir: py.get_install_dir(),
  exclude_directories: run_command(
    py, '-c', 'import os, sys; os.chdir(sys.argv[1]); ' + find_caches, meson.current_source_dir(),
    check: true,
  ).stdout().split(),
)
