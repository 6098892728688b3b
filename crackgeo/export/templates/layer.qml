{% from "style.xml" import style -%}
<qgis version="3.22.0" styleCategories="AllStyleCategories" labelsEnabled="{{ 1 if look.label else 0 }}">
{{ style(name, layer, look) }}
</qgis>
