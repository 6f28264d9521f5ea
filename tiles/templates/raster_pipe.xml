<pipe>
{% set stops = file.stops %}
{% if file.is_classes %}
  <rasterrenderer type="paletted" band="1" opacity="1" alphaBand="-1">
    <colorPalette>
{% for value, colour, label in stops %}
      <paletteEntry value="{{ value|int }}" color="{{ colour }}" alpha="255" label="{{ label }}"/>
{% endfor %}
    </colorPalette>
  </rasterrenderer>
{% else %}
  <rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" alphaBand="-1" classificationMin="{{ stops[0][0] }}" classificationMax="{{ stops[-1][0] }}">
    <rastershader>
      <colorrampshader colorRampType="INTERPOLATED" clip="0" classificationMode="2" minimumValue="{{ stops[0][0] }}" maximumValue="{{ stops[-1][0] }}">
{% for value, colour, label in stops %}
        <item value="{{ value }}" color="{{ colour }}" alpha="255" label="{{ label }}"/>
{% endfor %}
        <rampLegendSettings useContinuousLegend="0"/>
      </colorrampshader>
    </rastershader>
  </rasterrenderer>
{% endif %}
</pipe>

