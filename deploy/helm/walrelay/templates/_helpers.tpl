{{/* The relays as JSON, each with the defaults filled in, its `fullName`, and the `selector` of its pods. */}}
{{- define "walrelay.relays" -}}
{{- $relays := dict -}}
{{- range $entry := .Values.relays -}}
  {{- if hasKey $relays $entry.name -}}
    {{- fail (printf "two relays are named %s: give each its own name" $entry.name) -}}
  {{- end -}}
  {{- $relay := deepCopy $.Values.defaults -}}
  {{- /* Helm's own merge would not let false or 0 win. */ -}}
  {{- range $key, $value := $entry -}}
    {{- if and (kindIs "map" $value) (hasKey $relay $key) -}}
      {{- range $inner, $item := $value -}}
        {{- $_ := set (get $relay $key) $inner $item -}}
      {{- end -}}
    {{- else -}}
      {{- $_ := set $relay $key $value -}}
    {{- end -}}
  {{- end -}}
  {{- range $map := $relay -}}
    {{- if kindIs "map" $map -}}
      {{- range $key, $item := $map -}}
        {{- if kindIs "invalid" $item }}{{ $_ := unset $map $key }}{{ end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- if not (dig "options" "http" "" $relay | toString | hasSuffix ":9464") -}}
    {{- fail (printf "relay %s moves the option http, but its probes need port 9464: leave it out" $entry.name) -}}
  {{- end -}}
  {{- $_ := set $relay "fullName" (printf "%s-%s" $.Release.Name $entry.name) -}}
  {{- $selector := include "walrelay.selector" $ | fromYaml -}}
  {{- $_ := set $relay "selector" (set $selector "app.kubernetes.io/component" $entry.name) -}}
  {{- $_ := set $relays $entry.name $relay -}}
{{- else -}}
  {{- $_ := required "relays is empty: list at least one, with its name and options" "" -}}
{{- end -}}
{{- toJson $relays -}}
{{- end -}}

{{- define "walrelay.selector" -}}
app.kubernetes.io/name: walrelay
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end -}}

{{/* A value as the program should see it. Kubernetes expands $(NAME) and $$, and Helm would print 1e+06. */}}
{{- define "walrelay.text" -}}
{{- kindIs "string" . | ternary . (toJson .) | toString | replace "$" "$$" -}}
{{- end -}}

{{/* As JSON, the options' `flags` and `variables`, the latter with `env`. Flags are there because a mistyped one is
refused, and variables so that a command run with `kubectl exec` has the relay's settings. */}}
{{- define "walrelay.settings" -}}
{{- $flags := list -}}
{{- $variables := dict -}}
{{- range $name, $value := .env -}}
  {{- $_ := set $variables $name (include "walrelay.text" $value) -}}
{{- end -}}
{{- range $option, $value := .options -}}
  {{- $variable := printf "WALRELAY_%s" $option | upper | replace "-" "_" -}}
  {{- if or (hasKey $variables $variable) (hasKey (default dict $.secretEnv) $variable) -}}
    {{- fail (printf "relay %s has both %s and the option %s: set one to null" $.name $variable $option) -}}
  {{- end -}}
  {{- $texts := list -}}
  {{- range $key, $item := or (kindIs "map" $value) (kindIs "slice" $value) | ternary $value (list $value) -}}
    {{- $text := print (kindIs "map" $value | ternary (print $key "=") "") (include "walrelay.text" $item) -}}
    {{- if contains "\n" (trim $text) -}}
      {{- fail (printf "relay %s has several lines in the option %s: put them in files" $.name $option) -}}
    {{- end -}}
    {{- $texts = append $texts $text -}}
    {{- $flags = append $flags (printf "--%s=%s" $option $text) -}}
  {{- end -}}
  {{- $_ := set $variables $variable (join "\n" $texts) -}}
{{- end -}}
{{- toJson (dict "flags" $flags "variables" $variables) -}}
{{- end -}}
