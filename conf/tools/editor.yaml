# Try: dshconf tools.editor.max_output=32000
editor:
  _target_: dshconf.tools.editor.Editor
  name: str_replace_editor
  max_output: 16000
  window_share: null # a view also keeps to this share of the model's context window
  max_listing: null # characters of a folder's view; by default as for a file
  max_line: null # characters of one line; by default half a view
  overwrite: false # create may replace a file that the agent has seen, as plugins.stale_edits records
  max_file: 268435456
  unlisted: [node_modules, __pycache__]
  description: >-
    View, create and edit text files. view shows a file with line numbers, or a folder two levels deep; a long view
    is clipped. create makes a new file and never overwrites one. str_replace swaps old_str for new_str: old_str must
    match exactly one place, whitespace included, so give enough surrounding lines. insert adds new_str after a line.
  parameters:
    command: What to do.
    path: The file or folder, as an absolute path or relative to the workspace.
    file_text: For create, the content of the new file.
    old_str: For str_replace, the text to replace.
    new_str: For str_replace, the replacement (leave it out to delete). For insert, the lines to add.
    insert_line: For insert, the line that the new text follows; 0 puts it first.
    view_range: For view, the first and the last line, counted from 1; -1 as the last means the end.
  notes:
    view: "{{ path }}{% if total %}, lines {{ first }}-{{ last }} of {{ total }}:{% else %} is empty.{% endif %}"
    clipped: "[Clipped. For the rest, use view_range [{{ next }}, {{ last }}].]"
    clamped: "[The file ends at line {{ total }}.]"
    long_line: " [clipped: this line has {{ characters }} characters]"
    listing: "{{ path }}, two levels deep, without hidden names:"
    long_listing: "[Clipped. View a subfolder for more.]"
    created: Created {{ path }}.
    edited: "Edited {{ path }}{% if count > 1 %} in {{ count }} places{% endif %}."
    missing: "{{ command }} needs a value for {{ parameter }}."
    misplaced: "{{ command }} does not take {{ parameter }}, so nothing was changed."
    not_found: "{{ path }} does not exist."
    exists: >-
      {{ path }} already exists{{ '. View it first, and then create can replace it.' if overwrite
      else ', and create never overwrites. Edit it, or remove it first.' }}
    not_text: "{{ path }} is {{ {'folder': 'a folder', 'file': 'binary', 'other': 'a special file'}[kind] }}, not a text file."
    too_large: "{{ path }} is over {{ limit }} bytes. Use the shell for it."
    bad_range: view_range must be [first, last] with first from 1 to {{ total }} and last no smaller, or -1; got {{ range }}.
    bad_line: insert_line must be from 0 to {{ total }}; got {{ line }}.
    ambiguous: >-
      old_str matches more than once in {{ path }}, at lines {{ lines | join(', ') }}.
      Add surrounding text{{ ', or set replace_all' if replace_all else '' }}.
    too_many: old_str matches over {{ limit }} times in {{ path }}. Use the shell for it.
    no_match: |-
      old_str does not appear in {{ path }}.{% if line %} The nearest candidate starts at line {{ line }}:
      {{ text }}{% endif %}
    encoding: "{{ path }} is not UTF-8, so only ASCII can be matched or added. Convert it first, for example with iconv."
    changed: "{{ path }} changed during the edit and was left alone. View it and try again."
    read_only: The sandbox does not allow writing to {{ path }}.
    denied: Access to {{ path }} is denied.
