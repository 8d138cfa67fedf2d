package main

import (
	"fmt"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/heatmap"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
)

// chosen selects the jobs and methods that are picked in the dashboard's variables.
const chosen = `job=~"$job", name=~"$name"`

var datasource = common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}

//nolint:staticcheck // the SDK prefers its v2 schema, which only the newest Grafana can import
func locks() *dashboard.DashboardBuilder {
	failures := rate("name", "failure_total", "")
	// A call that fails after it has got its keys counts as a hold too. The first release shows only its losses.
	failedHolds := rate("name", "hold_failure_total", "") + " or " + rate("name", "failure_total", `, reason="lost"`)
	calls := fmt.Sprintf("(%s + %s - (%s))", rate("name", "hold_duration_seconds_count", ""), failures, failedHolds)

	return dashboard.NewDashboardBuilder("Locks").
		Uid("lockgen").
		Tags([]string{"lockgen"}).
		Time("now-1h", "now").
		Refresh("30s").
		Tooltip(dashboard.DashboardCursorSyncCrosshair).
		WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus")).
		WithVariable(variable("job", "Job", "label_values(dist_lock_held, job)")).
		WithVariable(variable("name", "Method", `label_values(dist_lock_held{job=~"$job"}, name)`)).
		WithPanel(graph(1, "Calls", "Calls that ran under their lock, or failed because of it.", "ops",
			line(calls, "{{name}}"))).
		WithPanel(graph(2, "Failure ratio", "The share of those calls that failed.", "percentunit",
			line(fmt.Sprintf("%s / (%s > 0)", failures, calls), "{{name}}"))).
		WithPanel(graph(3, "Failures", "The runbook has a line for each reason.", "ops",
			line(rate("name, reason", "failure_total", "")+" > 0", "{{name}}: {{reason}}"))).
		WithPanel(acquireHeatmap(4)).
		WithPanel(longestHolders(5)).
		WithPanel(graph(6, "Oldest running hold", "A line that keeps climbing is a stuck holder.", "s",
			line("max by (name) (dist_lock_oldest_hold_age_seconds{"+chosen+"})", "{{name}}"))).
		WithPanel(graph(7, "Held and waiting", "Keys held, and calls that wait for theirs.", "short",
			line("sum(dist_lock_held{"+chosen+"})", "held"),
			line("sum(dist_lock_waiting{"+chosen+"})", "waiting"))).
		WithPanel(graph(8, "Hold time, p99", "Of the holds that have ended.", "s",
			line("histogram_quantile(0.99, "+rate("name, le", "hold_duration_seconds_bucket", "")+")", "{{name}}"))).
		WithPanel(graph(9, "Incidents", "Each of these should stay at zero.", "ops",
			total("lost_total", "lost locks"),
			total("outcome_unknown_total", "unknown outcomes"),
			total("release_failure_total", "failed releases"),
			total("fallback_total", "fallbacks")).Span(12)).
		WithPanel(graph(10, "Renewals, replays and skips", "These are normal, unless they jump.", "ops",
			total("watchdog_renew_total", "renewals"),
			total("replay_total", "replays"),
			total("skipped_total", "skipped jobs")).Span(12)).
		WithPanel(graph(11, "Recent incidents", "1 for 15 minutes after an incident, even one that came before its process was first scraped.", "short",
			recent("last_lost_timestamp_seconds", "lost lock"),
			recent("last_outcome_unknown_timestamp_seconds", "unknown outcome"))).
		WithPanel(graph(12, "Unused transactions", "Bodies of tx=true that never used their transaction. Their writes, if any, went past it.", "ops",
			line(rate("name", "tx_unused_total", ""), "{{name}}"))).
		WithPanel(graph(13, "Leaders", "Keys that have a leader, over all instances. An election should stay at 1, and any other method at 0.", "short",
			line("sum by (name) (dist_lock_leader{"+chosen+"})", "{{name}}")))
}

func acquireHeatmap(id uint32) *heatmap.PanelBuilder {
	return heatmap.NewPanelBuilder().
		Id(id).Title("Acquire time").Description("How long calls waited for their keys, whether or not they got them.").
		Datasource(datasource).Span(24).Height(9).MaxDataPoints(120).
		WithTarget(line(rate("le", "acquire_duration_seconds_bucket", ""), "{{le}}").RefId("A").Format(prometheus.PromQueryFormatHeatmap)).
		Calculate(false). // the series are buckets already
		YAxis(heatmap.NewYAxisConfigBuilder().Unit("s").AxisPlacement(common.AxisPlacementLeft)).
		CellValues(heatmap.NewCellValuesBuilder().Unit("ops")).
		Color(heatmap.NewHeatmapColorOptionsBuilder().Mode(heatmap.HeatmapColorModeScheme).Scheme("Oranges").Exponent(0.5).Steps(64)).
		Tooltip(heatmap.NewHeatmapTooltipBuilder().Mode(common.TooltipDisplayModeSingle))
}

func longestHolders(id uint32) *table.PanelBuilder {
	const column = "Held for"
	return table.NewPanelBuilder().
		Id(id).Title("Ten longest holders").Description("Running now, or ended in the last ten minutes. Keys show only under lockprom.WithKeys.").
		Datasource(datasource).Span(24).Height(12).
		WithTarget(prometheus.NewDataqueryBuilder().RefId("A").Instant().Format(prometheus.PromQueryFormatTable).
			Expr("topk(10, dist_lock_longest_hold_seconds{"+chosen+"})")).
		WithTransformation(dashboard.DataTransformerConfig{Id: "organize", Options: map[string]any{
			"excludeByName": map[string]bool{"Time": true, "__name__": true, "rank": true},
			"indexByName":   map[string]int{"Value": 0, "name": 1, "key": 2, "state": 3, "instance": 4, "job": 5},
			"renameByName":  map[string]string{"Value": column, "name": "Method", "key": "Key", "state": "State", "instance": "Instance", "job": "Job"},
		}}).
		Footer(common.NewTableFooterOptionsBuilder().Reducer([]string{})). // the default is null
		OverrideByName(column, []dashboard.DynamicConfigValue{{Id: "unit", Value: "s"}}).
		SortBy([]cog.Builder[common.TableSortByFieldState]{common.NewTableSortByFieldStateBuilder().DisplayName(column).Desc(true)})
}

func graph(id uint32, title, description, unit string, lines ...*prometheus.DataqueryBuilder) *timeseries.PanelBuilder {
	panel := timeseries.NewPanelBuilder().
		Id(id).Title(title).Description(description).
		Datasource(datasource).Span(8).Height(8).Unit(unit).Min(0).FillOpacity(10).
		Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true).DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom)).
		Tooltip(common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeMulti).Sort(common.SortOrderDescending))
	for i, l := range lines {
		panel.WithTarget(l.RefId(string(rune('A' + i))))
	}
	return panel
}

func line(expr, legend string) *prometheus.DataqueryBuilder {
	return prometheus.NewDataqueryBuilder().Expr(expr).LegendFormat(legend).Range()
}

func total(metric, legend string) *prometheus.DataqueryBuilder {
	return line(fmt.Sprintf("sum(rate(dist_lock_%s{%s}[$__rate_interval]))", metric, chosen), legend)
}

func recent(metric, legend string) *prometheus.DataqueryBuilder {
	return line(fmt.Sprintf("max(time() - max_over_time(dist_lock_%s{%s}[15m]) < bool 15 * 60)", metric, chosen), legend)
}

func rate(by, metric, filter string) string {
	return fmt.Sprintf("sum by (%s) (rate(dist_lock_%s{%s%s}[$__rate_interval]))", by, metric, chosen, filter)
}

func variable(name, label, query string) *dashboard.QueryVariableBuilder {
	return dashboard.NewQueryVariableBuilder(name).
		Label(label).Datasource(datasource).Query(dashboard.StringOrMap{String: &query}).
		Refresh(dashboard.VariableRefreshOnTimeRangeChanged).Sort(dashboard.VariableSortAlphabeticalAsc).
		Multi(true).IncludeAll(true).AllValue(".*")
}
