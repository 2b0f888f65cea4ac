UPDATE farm SET only_row = true
