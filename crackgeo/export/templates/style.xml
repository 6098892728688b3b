{#- One layer's look and form, as QGIS keeps it in a GeoPackage and in a project. -#}
{% macro options(values) -%}
<Option type="Map">{% for name, value in values.items() %}<Option type="QString" name="{{ name }}" value="{{ value }}"/>{% endfor %}</Option>
{%- endmacro %}

{% macro style(name, layer, look) %}
{% if look.rules %}
<renderer-v2 type="RuleRenderer">
  <rules key="{{ name }}">
    {% for rule in look.rules %}
    <rule key="{{ name }}{{ loop.index0 }}" symbol="{{ loop.index0 }}" label="{{ rule.label }}" filter="{{ rule.filter }}" checkstate="{{ rule.shown | int }}"/>
    {% endfor %}
  </rules>
  <symbols>
    {% for rule in look.rules %}
    {% set filled = "Polygon" in layer.geometry %}
    <symbol name="{{ loop.index0 }}" type="{{ 'fill' if filled else 'marker' if layer.geometry == 'Point' else 'line' }}" alpha="1">
      {% if filled %}
      <layer class="SimpleFill" enabled="1">{{ options({"color": rule.rgb ~ ",150", "style": rule.fill, "outline_color": rule.rgb ~ ",255", "outline_style": rule.dash, "outline_width": rule.width_mm}) }}</layer>
      {% elif layer.geometry == "Point" %}
      <layer class="SimpleMarker" enabled="1">{{ options({"name": "diamond", "color": rule.rgb ~ ",255", "size": 4}) }}</layer>
      {% else %}
      {% if rule.has_casing %}
      <layer class="SimpleLine" enabled="1">{{ options({"line_color": "255,255,255,210", "line_width": rule.width_mm + 0.45, "capstyle": "round", "joinstyle": "round"}) }}</layer>
      {% endif %}
      <layer class="SimpleLine" enabled="1">{{ options({"line_color": rule.rgb ~ ",255", "line_width": rule.width_mm, "line_style": rule.dash, "joinstyle": "round"}) }}</layer>
      {% if name == "movement" %}
      <layer class="MarkerLine" enabled="1">{{ options({"placement": "lastvertex", "rotate": 1}) }}
        <symbol name="@0@1" type="marker" alpha="1"><layer class="SimpleMarker" enabled="1">{{ options({"name": "filled_arrowhead", "color": rule.rgb ~ ",255", "outline_style": "no", "size": 2.5}) }}</layer></symbol>
      </layer>
      {% endif %}
      {% endif %}
    </symbol>
    {% endfor %}
  </symbols>
</renderer-v2>
{% endif %}
{% if look.label %}
<labeling type="simple">
  <settings>
    <text-style fieldName="{{ look.label }}" isExpression="1" fontSize="9" fontWeight="75" textColor="{{ look.rules[0].rgb }},255">
      <text-buffer bufferDraw="1" bufferSize="0.8" bufferColor="255,255,255,255"/>
    </text-style>
    <placement placement="2" placementFlags="10" dist="1.5"/>
    <rendering drawLabels="1" scaleVisibility="1" scaleMin="0" scaleMax="{{ look.label_scale }}"/>
  </settings>
</labeling>
{% endif %}
{% if "survey_date" in layer.fields %}
<temporal enabled="1" mode="1" startField="survey_date" accumulate="{{ look.accumulates | int }}" fixedDuration="1" durationUnit="d"/>
{% elif "first_seen" in layer.fields %}
<temporal enabled="1" mode="1" startField="first_seen" accumulate="1" fixedDuration="1" durationUnit="d"/>
{% endif %}
<fieldConfiguration>
  <field name="review"><editWidget type="ValueMap"><config><Option type="Map"><Option type="List" name="map">
    {{ options({"not reviewed": "{2839923C-8B7D-419E-B84B-CA2FE9B80EC7}"}) }}{# QGIS's word for NULL #}
    {% for value in review_values %}{{ options({value: value}) }}{% endfor %}
  </Option></Option></config></editWidget></field>
  {% for field in ("note", "history", "quality_reason") %}
  <field name="{{ field }}"><editWidget type="TextEdit"><config>{{ options({"IsMultiline": "true", "UseHtml": "false"}) }}</config></editWidget></field>
  {% endfor %}
  <field name="picture"><editWidget type="ExternalResource"><config>{{ options({"DocumentViewer": 1, "DocumentViewerWidth": 520, "DocumentViewerHeight": 0, "RelativeStorage": 1, "FileWidget": "false"}) }}</config></editWidget></field>
</fieldConfiguration>
<aliases>{% for field in layer.fields %}<alias field="{{ field }}" name="{{ field | alias }}"/>{% endfor %}</aliases>
<editable>{% for field in ["fid"] + layer.fields | list %}<field name="{{ field }}" editable="{{ (field in ('review', 'note')) | int }}"/>{% endfor %}</editable>
{% if "picture" in layer.fields %}
<editorlayout>tablayout</editorlayout>
<attributeEditorForm>
  {% set first = ("change_id", "picture", "history", "review", "note") %}
  <attributeEditorContainer name="Change" groupBox="0" columnCount="1">{% for field in first %}<attributeEditorField name="{{ field }}" showLabel="1"/>{% endfor %}</attributeEditorContainer>
  <attributeEditorContainer name="Measurements" groupBox="0" columnCount="1">{% for field in layer.fields if field not in first %}<attributeEditorField name="{{ field }}" showLabel="1"/>{% endfor %}</attributeEditorContainer>
</attributeEditorForm>
{% endif %}
<previewExpression>"{{ layer.fields | first }}"</previewExpression>
{% endmacro %}
