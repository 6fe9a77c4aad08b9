project(
  'sapwood',
  'c',
  meson_version: '>=1.3',
  default_options: ['c_std=gnu11', 'optimization=3'],
)

py = import('python').find_installation(pure: false)
checked = get_option('checked')

# No fused multiply-add, so that no result depends on the vector units that are chosen at run time.
# The other two flags change no result, and let loops with comparisons use vector instructions.
add_project_arguments('-ffp-contract=off', '-fno-math-errno', '-fno-trapping-math', language: 'c')
cython_options = [
  '-3', '--fast-fail', '--shared', 'sapwood._shared',
  '-X', 'cdivision=True,wraparound=False,auto_pickle=False,emit_code_comments=False',
  '-X', 'boundscheck=@0@,initializedcheck=@0@'.format(checked ? 'True' : 'False'),
]
translate = [py, files('tools/translate.py'), '--root', meson.project_source_root() / 'src']
libm = meson.get_compiler('c').find_library('m', required: false)

subdir('src/sapwood')
