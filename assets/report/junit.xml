<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="raybatch" tests="{{ checks|length }}" failures="{{ n_missed }}" errors="0" time="{{ seconds }}">
  <testsuite name="{{ title }}" tests="{{ checks|length }}" failures="{{ n_missed }}" errors="0" time="{{ seconds }}">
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
    {%- endfor %}
  </testsuite>
</testsuites>
