<?xml version="1.0" encoding="UTF-8"?>
{%- macro total(key) %}{{ suites|map(attribute=key)|sum }}{% endmacro %}
<testsuites name="raybatch" tests="{{ total('n_tests') }}" failures="{{ total('n_missed') }}" errors="{{ total('n_errors') }}" time="{{ (suites|map(attribute='milliseconds')|sum) / 1000 }}">
  {%- for suite in suites %}
  {%- set title, facts, checks, notes = suite.title, suite.facts, suite.checks, suite.notes %}
  <testsuite name="{{ title }}" tests="{{ suite.n_tests }}" failures="{{ suite.n_missed }}" errors="{{ suite.n_errors }}" time="{{ suite.milliseconds / 1000 }}">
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
    <testcase classname="{{ title }}" name="finished">{% if suite.error %}<error message="{{ suite.error }}"/>{% endif %}</testcase>
    {%- endfor %}
    {%- if notes %}
    <system-err>{% for note in notes %}warning: {{ note }}&#10;{% endfor %}</system-err>
    {%- endif %}
  </testsuite>
  {%- endfor %}
</testsuites>
