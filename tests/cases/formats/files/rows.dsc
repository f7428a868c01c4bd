belief network "rows"
node K { type : discrete [ 2 ] = { "1", "2" }; }
node L { type : discrete [ 2 ] = { "a", "b" }; }
probability ( K ) { }
probability ( L | K ) { (1) : 0.5, 0.5; (2) : 0.5, 0.5; }
