<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="raybatch" tests="{{ checks|length or 1 }}" failures="{{ n_missed }}" errors="0" time="{{ seconds }}">
  <testsuite name="{{ title }}" tests="{{ checks|length or 1 }}" failures="{{ n_missed }}" errors="0" time="{{ seconds }}">
    <properties>
    {%- for name, value in facts %}
      <property name="{{ name }}" value="{{ value }}"/>
    {%- endfor %}
    </properties>
    {%- for check in checks %}
    {%- set gate, limit, value, verdict = check.cells %}
    <testcase classname="{{ title }}" name="{{ gate }}">
      {%- if check.misses %}
      <failure message="{{ check.misses[0] }}">
        {%- for miss in check.misses %}{{ miss }}&#10;{% endfor -%}
      </failure>
      {%- endif %}
      <system-out>limit {{ limit }}, value {{ value }}: {{ verdict }}</system-out>
    </testcase>
    {%- else %}
    {#- Jenkins fails a file that has no test. #}
    <testcase classname="{{ title }}" name="finished"/>
    {%- endfor %}
    {%- if notes %}
    <system-err>{% for note in notes %}warning: {{ note }}&#10;{% endfor %}</system-err>
    {%- endif %}
  </testsuite>
</testsuites>
