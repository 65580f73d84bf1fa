package main

import "fmt"

// drawChart plots allocated against arrived demand, from 85% on, where the policies part.
func drawChart(policies []string, means []mean) []byte {
	x := func(arrived int) int { return 60 + (arrived-85)*11 }
	y := func(allocated float64) float64 { return 300 - (allocated-84)*20 }
	svg := []byte(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 680 350" font-family="sans-serif" font-size="13">
<rect width="680" height="350" fill="white"/>
<text x="307" y="340" text-anchor="middle">Arrived demand, % of GPU capacity</text>
<text transform="translate(18 160) rotate(-90)" text-anchor="middle">Allocated, % of GPU capacity</text>
`)
	for allocated := 84.0; allocated <= 98; allocated += 2 {
		svg = fmt.Appendf(svg, "<path d=\"M60 %[1]g H555\" stroke=\"#ddd\"/><text x=\"52\" y=\"%[1]g\" dy=\"4\" text-anchor=\"end\">%g</text>\n", y(allocated), allocated)
	}
	for arrived := 90; arrived <= 130; arrived += 10 {
		svg = fmt.Appendf(svg, "<text x=\"%d\" y=\"318\" text-anchor=\"middle\">%d</text>\n", x(arrived), arrived)
	}
	for i, color := range []string{"#0072b2", "#d55e00", "#555555"} {
		var points []byte
		for arrived := 85; arrived <= 130; arrived++ {
			points = fmt.Appendf(points, "%d,%.1f ", x(arrived), y(means[i].curve[arrived]))
		}
		end := means[i].curve[130]
		svg = fmt.Appendf(svg, "<polyline points=\"%s\" fill=\"none\" stroke=\"%s\" stroke-width=\"2\"/>\n<text x=\"562\" y=\"%.1f\" dy=\"4\" fill=\"%[2]s\">%[4]s %.2f</text>\n", points, color, y(end), policies[i], end)
	}
	return append(svg, "</svg>\n"...)
}
